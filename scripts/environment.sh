# shellcheck shell=bash
# Sourced by the other scripts: `prepare EXTRAS` sets up .venv and enters it.
# Users source this file too, so it cannot count on `set -e`.
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
venv=$root/.venv
backup=$root/.venv.before
scratch=$root/.venv.scratch # so that the backup is whole or absent

can_import() { "$1" -c "import $2" 2>/dev/null; }

# Prints the interpreter behind a Python, which may be a venv's.
real_python() { "$1" -c 'import os, sys; print(os.path.realpath(sys.executable))'; }

# Sets `python` to PYTHON, or else to the version in .python-version.
find_own_python() {
  local candidate version
  version=$(tr -d '[:space:]' <"$root/.python-version") || return
  if [ -n "${PYTHON:-}" ]; then
    local check="import sys; print((3, 10) <= sys.version_info[:2] <= (${version/./, }))"
    [ "$("$PYTHON" -c "$check" 2>/dev/null)" = True ] && python=$(real_python "$PYTHON") && return
    echo "PYTHON is $PYTHON, which is no Python from 3.10 to $version." >&2
    return 1
  fi
  # A version manager's shim may come first on PATH, and not run.
  while read -r candidate; do
    python=$(real_python "$candidate" 2>/dev/null) && return
  done < <(PATH=$PATH:${HOME:-}/.local/bin type -ap "python$version")
  echo "There is no python$version on PATH: get it with 'uv python install $version', or set PYTHON to one from 3.10 to $version." >&2
  return 1
}

# Sets `python` to the one that the sourced ROS was built for.
find_ros_python() {
  local candidate
  for candidate in "${PYTHON:-python3}" "${PYTHON:-/usr/bin/python3}"; do
    python=$(real_python "$candidate" 2>/dev/null) && can_import "$python" rclpy && return
  done
  echo "ROS 2 $ros is sourced, but $candidate cannot import rclpy. Set PYTHON to one that can." >&2
  return 1
}

# Sets `python`, and `ros` to the sourced distribution or to nothing.
choose_python() {
  local made_with setup
  made_with=$(cat "$venv/ros-distro" 2>/dev/null || true)
  setup=/opt/ros/$made_with/setup.bash
  # A shell that merely forgot to source ROS should not cost the venv.
  if [ -z "${ROS_DISTRO:-}" ] && [ -f "$setup" ]; then
    local options=$-
    set +u
    # shellcheck source=/dev/null
    source "$setup"
    if [[ $options == *u* ]]; then set -u; fi
  fi
  ros=${ROS_DISTRO:-}
  if [ -n "$ros" ]; then
    find_ros_python
  elif [ -n "$made_with" ]; then
    echo "$venv was made with ROS 2 $made_with: source that first, or delete the folder." >&2
    return 1
  else
    find_own_python
  fi
}

venv_fits() {
  local sees_system=false
  if [ -n "$ros" ]; then
    sees_system=true
    if compgen -G "$venv/lib/*/site-packages/ros_rclpy-*" >/dev/null; then return 1; fi
  fi
  [ "$(real_python "$venv/bin/python" 2>/dev/null)" = "$python" ] &&
    grep -qx "include-system-site-packages = $sees_system" "$venv/pyvenv.cfg" &&
    grep -qF "$venv" "$venv/bin/activate" &&
    can_import "$venv/bin/python" pip
}

make_venv() {
  if [ -e "$venv" ]; then echo "$venv was made for another Python, ROS or folder." >&2; fi
  "$python" -m venv --clear ${ros:+--system-site-packages} "$venv"
}

venv_pip() { "$venv/bin/python" -m pip --quiet "$@"; }
pip_install() { venv_pip install --no-warn-conflicts --constraint "$venv/constraints.txt" "$@"; }

install_requirements() {
  local wheels=() own=(LUCC_SYSTEM_TENSORRT=1)
  if [ -z "$ros" ] && [ "$(uname -m)" = x86_64 ]; then
    wheels=('ros-rclpy[fastrtps]==9.1.2' ros-{sensor,visualization,diagnostic}-msgs==5.5.1)
  fi
  # pip would put its own builds over these.
  if [ -n "$ros" ] && can_import "$python" cv2; then own+=(LUCC_SYSTEM_OPENCV=1); fi
  if can_import "$venv/bin/python" faiss; then own+=(LUCC_SYSTEM_FAISS=1); fi
  write_note ros-distro "$ros" &&
    write_note constraints.txt "$constraints" &&
    pip_install --upgrade pip 'setuptools>=71' 'packaging>=24.2' &&
    (export "${own[@]}" && pip_install "${root}[$1]" "${wheels[@]}") &&
    if [[ $1 =~ metrics|dev ]]; then pip_install --no-deps 'trackers>=2.6'; fi # see setup.py
}

# Prints the major version of the CUDA that an NVIDIA driver runs, `jetson`, or nothing.
cuda_of_driver() {
  local driver
  if [ -e /etc/nv_tegra_release ]; then echo jetson && return; fi
  driver=$(nvidia-smi --query-gpu=driver_version --format=csv,noheader 2>/dev/null) || return 0
  if [ "${driver%%.*}" -ge 580 ]; then echo 13; else echo 12; fi
}

install_tensorrt() {
  if [ "$1" = jetson ] || { [ -n "$ros" ] && can_import "$python" tensorrt; }; then
    can_import "$venv/bin/python" tensorrt || {
      echo "JetPack's TensorRT is not visible: install python3-libnvinfer, and source ROS 2." >&2
      return 1
    }
  else
    # Both builds own the module `tensorrt`, and so does the bare name, which is for CUDA 13.
    venv_pip uninstall --yes tensorrt "tensorrt-cu$(($1 == 13 ? 12 : 13))"{,-libs,-bindings} 2>/dev/null
    pip_install "tensorrt-cu$1>=10.3" || return
    can_import "$venv/bin/python" tensorrt ||
      pip_install --force-reinstall --no-deps "tensorrt-cu$1>=10.3" || return
  fi
  if can_import "$venv/bin/python" pycuda; then return 0; fi
  local PATH=$PATH:${CUDA_HOME:-/usr/local/cuda}/bin
  command -v nvcc >/dev/null || {
    echo "pycuda needs the CUDA toolkit, and there is no nvcc on PATH or under CUDA_HOME." >&2
    return 1
  }
  pip_install pycuda
}

install_gpu_faiss() {
  if "$venv/bin/python" -c 'import faiss; faiss.StandardGpuResources' 2>/dev/null; then return 0; fi
  # The two wheels own the same files. Those before 1.15 are not Meta's.
  venv_pip uninstall --yes faiss-cpu &&
    pip_install --only-binary faiss-gpu 'faiss-gpu>=1.15' &&
    can_import "$venv/bin/python" faiss
}

# An editable install would lack the launch files and lib/lucc_perception/.
install_source() {
  rm -rf "$root/build/lib"
  venv_pip install --no-deps --no-build-isolation --force-reinstall "$root"
}

# The backup shares its files with .venv, so they are replaced and never written over. pip does so too.
write_note() { rm -f "$venv/$1" && echo "$2" >"$venv/$1"; }

restore_backup() {
  rm -rf "$scratch"
  if [ -e "$backup" ]; then
    rm -rf "$venv" && mv "$backup" "$venv" && echo "$venv is as it was before the step that failed." >&2
  fi
}

# Runs a command that changes .venv, and undoes it if it fails or is interrupted.
all_or_nothing() (
  if [ ! -e "$venv" ]; then "$@"; exit; fi
  trap 'trap "" INT TERM HUP; restore_backup' EXIT # Ctrl-C is often pressed twice
  cp -al "$venv" "$scratch" && mv "$scratch" "$backup" || exit
  "$@" && mv "$backup" "$scratch" && rm -rf "$scratch"
)

is_installed() { [ "$(cat "$venv/installed-$1" 2>/dev/null)" = "$2" ]; }

# install_step NAME STATE COMMAND...: runs the command, and notes in which state it succeeded.
install_step() {
  if [ "$1" != source ]; then echo "Installing $1 into $venv. This can take minutes." >&2; fi
  "${@:3}" && write_note "installed-$1" "$2"
}

install_package() {
  { venv_fits || make_venv; } &&
    { is_installed "$1" "$state" || install_step "$1" "$state" install_requirements "$1"; } &&
    install_step source "$source_state" install_source
}

install_for_gpu() { is_installed "$1" "$2" || all_or_nothing install_step "$@"; }

update_venv() {
  local constraints cuda state source_state again="The next run tries again."
  constraints=$("$python" "$root/scripts/constraints.py" ${ros:+--system}) || return
  state=$(cat "$root"/{setup.py,scripts/environment.sh} - <<<"$ros $constraints" | cksum)
  source_state=$(cd "$root" && find lucc_perception launch config scripts/libexec package.xml \
    setup.py -type f ! -name '*.pyc' -exec cksum {} + | sort | cksum)
  if ! { venv_fits && is_installed "$1" "$state" && is_installed source "$source_state"; }; then
    all_or_nothing install_package "$1" || return
  fi
  cuda=$(cuda_of_driver)
  if [ -n "$cuda" ]; then
    install_for_gpu TensorRT "$state $cuda" install_tensorrt "$cuda" ||
      echo "TensorRT was not set up, so the GPU is not used to the full. $again" >&2
  fi
  if [ -n "$cuda" ] && [ "$(uname -m)" = x86_64 ]; then
    install_for_gpu faiss-gpu "$state" install_gpu_faiss ||
      echo "FAISS searches on the CPU. $again" >&2
  fi
}

prepare() {
  local python ros
  unset _ROS_WHEELS_BOOTSTRAP_COMPLETE
  {
    flock --nonblock 9 || { echo "Waiting for another set-up of $venv." >&2 && flock 9; } || return
    restore_backup && # of a set-up that was killed
      choose_python &&
      update_venv "$1"
  } 9<"$root" || return
  export PATH=$venv/bin:$PATH AMENT_PREFIX_PATH=$venv${AMENT_PREFIX_PATH:+:$AMENT_PREFIX_PATH}
}

# Sourced by the other scripts: `prepare EXTRAS` sets up .venv and enters it.
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
venv=$root/.venv

install_into_venv() {
  local extras=$1 ros=$2 python=${PYTHON:-python3} wheels=()
  if [ "$ros" = wheels ]; then
    "$python" -m venv "$venv"
    wheels=('ros-rclpy[fastrtps]==7.1.6' ros-{sensor,visualization,diagnostic}-msgs==5.3.6)
    if [ "$(uname -m)" != x86_64 ]; then wheels=(); fi
    : >"$venv/keep.txt"
  else
    "$python" -m venv --system-site-packages "$venv"
    # ROS and JetPack were built against these, so pip may not bring other versions.
    "$python" - >"$venv/keep.txt" <<'PYTHON'
from importlib.metadata import distributions
kept = {"numpy", "tensorrt", "torch", "torchvision"}
found = {d.metadata["Name"]: d.version for d in reversed(list(distributions()))}
print("\n".join(f"{name}=={version}" for name, version in found.items() if name in kept))
PYTHON
    if "$python" -c 'import cv2' 2>/dev/null; then export LUCC_SYSTEM_OPENCV=1; fi
  fi
  local pip=("$venv/bin/python" -m pip install --quiet --constraint "$venv/keep.txt")
  "${pip[@]}" --upgrade pip 'setuptools>=71' 'packaging>=24.2'
  "${pip[@]}" "$root[$extras]" "${wheels[@]}"
  "${pip[@]}" --no-deps 'trackers>=2.6,<3'
  if [ -e /dev/nvidiactl ] || [ -e /etc/nv_tegra_release ]; then
    PATH=$PATH:/usr/local/cuda/bin "${pip[@]}" "$root[tensorrt]" ||
      echo "TensorRT was not set up (pycuda needs the CUDA toolkit); another back end will run." >&2
  fi
}

prepare() {
  local ros=wheels stamp
  if [ -n "${ROS_DISTRO:-}" ] && "${PYTHON:-python3}" -c 'import rclpy' 2>/dev/null; then ros=$ROS_DISTRO; fi
  unset _ROS_WHEELS_BOOTSTRAP_COMPLETE
  stamp=$(cat "$root"/{setup.py,scripts/environment.sh} | cksum)" $ros $root"
  if [ "$(cat "$venv/installed-$1" 2>/dev/null)" != "$stamp" ]; then
    echo "Setting up $venv. The first time takes a few minutes and about 8 GB." >&2
    install_into_venv "$1" "$ros"
    echo "$stamp" >"$venv/installed-$1"
  fi
  # An editable install would lack the launch files and lib/lucc_perception/.
  stamp=$(cd "$root" && find lucc_perception launch config scripts/libexec package.xml \
    -type f ! -name '*.pyc' -exec cksum {} + | sort | cksum)
  if [ "$(cat "$venv/installed-source" 2>/dev/null)" != "$stamp" ]; then
    rm -rf "$root/build/lib"
    "$venv/bin/python" -m pip install --quiet --no-deps --no-build-isolation --force-reinstall "$root"
    echo "$stamp" >"$venv/installed-source"
  fi
  export PATH=$venv/bin:$PATH AMENT_PREFIX_PATH=$venv${AMENT_PREFIX_PATH:+:$AMENT_PREFIX_PATH}
}

# shellcheck shell=bash
# shellcheck disable=SC2154 # setup.sh sets `root` and `tools`.
# Sourced by setup.sh: installs packages from Debian or Ubuntu, PyPI and conda-forge.

# Prints those of the named Debian packages that are not installed.
missing_packages() {
  local package
  for package in "$@"; do
    [[ $(dpkg-query --show --showformat='${Status}' "$package" 2>/dev/null) == *"ok installed"* ]] || echo "$package"
  done
}

# At a terminal, sudo may ask for a password.
can_install_packages() {
  command -v apt-get >/dev/null || return 1
  ((EUID == 0)) || sudo --non-interactive true 2>/dev/null || { [[ -t 0 ]] && sudo --validate 2>/dev/null; }
}

as_root() {
  if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

update_package_lists() {
  # One unreachable source fails the update, though the others may have all that is needed.
  as_root apt-get update -qq >&2 || true
}

# Installs those of the named Debian packages that are missing.
install_packages() {
  if ! command -v dpkg-query >/dev/null; then
    echo "note: this is not Debian; assuming that these are installed: $*" >&2
    return
  fi
  local missing
  mapfile -t missing < <(missing_packages "$@")
  ((${#missing[@]})) || return 0

  can_install_packages || fail "packages are missing, and only root can install them" "as root, run: apt-get install ${missing[*]}"
  echo "Installing ${missing[*]}" >&2
  update_package_lists
  as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}" >&2
}

# Unpacks the Debian package NAME in FOLDER, without its dependencies. This needs no root.
unpack_package() (
  local name=$1 folder=$2
  command -v apt-get >/dev/null || fail "$name is missing" "install your system's package of it"
  work=$(mktemp --directory)
  trap 'rm -rf "$work"' EXIT
  mkdir -p "$work/partial" "$folder"
  cd "$work" || exit
  local apt=(apt-get -qq -o "Dir::State::Lists=$work" -o "Dir::Cache=$work" -o "APT::Sandbox::User=$(id --user --name)")
  "${apt[@]}" update >&2 || true
  "${apt[@]}" download "$name" >&2
  dpkg-deb --extract "$name"_*.deb "$folder"
)

# Makes the virtual environment FOLDER hold the packages in the file REQUIREMENTS.
python_environment() {
  local folder=$1 requirements=$2
  cmp --silent "$requirements" "$folder/requirements.txt" && "$folder/bin/python" -c '' 2>/dev/null && return
  python3 -c 'import ensurepip' 2>/dev/null || install_packages python3 python3-venv
  python3 -m venv --clear "$folder"
  "$folder/bin/python" -m pip install --quiet --disable-pip-version-check --requirement "$requirements" >&2
  cp "$requirements" "$folder/requirements.txt"
}

# Makes FOLDER hold the conda-forge packages in the file SPECIFICATIONS, and nothing else.
conda_environment() {
  local folder=$1 specifications=$2 client
  cmp --silent "$specifications" "$folder/specifications.txt" && return
  echo "Installing packages from conda-forge in $folder" >&2
  rm -rf "$folder"
  if client=$(command -v micromamba || command -v mamba || command -v conda); then
    "$client" create --yes --quiet --prefix "$folder" --override-channels --channel conda-forge --file "$specifications" >&2
  else
    with_rattler "$root/scripts/conda_install.py" "$folder" "$specifications"
  fi
  cp "$specifications" "$folder/specifications.txt"
}

# Unpacks Debian's pip in FOLDER, with the packages that older systems keep its parts in.
unpack_pip() {
  local folder=$1 library
  unpack_package python3-pip "$folder"
  [[ -d $folder/usr/lib/python3/dist-packages/pip/_vendor/packaging ]] || unpack_package python-pip-whl "$folder"
  python3 -c 'import sys; sys.version_info >= (3, 12) or __import__("distutils.core")' 2>/dev/null && return
  unpack_package python3-distutils "$folder"
  # The rest of that module comes with Python itself.
  library=$(python3 -c 'import sysconfig; print(sysconfig.get_path("stdlib"))')
  cp --recursive "$library/distutils" "$folder$library"
}

# Runs a Python program with py-rattler, the conda project's installer, which is on PyPI.
with_rattler() {
  local folder=$tools/rattler
  if ! python3 -m pip --version &>/dev/null; then
    if can_install_packages; then
      install_packages ca-certificates python3-pip
    else
      command -v python3 >/dev/null || fail "nothing here can install packages" "install micromamba or Python 3, or run as root"
      unpack_pip "$folder"
    fi
  fi
  local -x PYTHONPATH
  PYTHONPATH=$folder/site$(find "$folder/usr" -maxdepth 3 \( -name dist-packages -o -name 'python3.*' -o -name '*.whl' \) -printf :%p 2>/dev/null || true)
  python3 -m pip install --quiet --disable-pip-version-check --upgrade --target "$folder/site" 'py-rattler>=0.13,<1' >&2
  python3 "$@"
}

# Part of ./dev: where the compiler, the libraries and PyTorch come from.

conda_tool() {
  # A shell that has conda as a function names the program in a variable.
  type -P micromamba || type -P mamba || type -P "${MAMBA_EXE:-}" || type -P conda || type -P "${CONDA_EXE:-}"
}

# Sets `packages` and `environment`. That is named after its contents, so that clones at different commits do
# not fight over one.
choose_packages() {
  environment=$cache/env-$(sha256sum <"$root/environment.yml" | cut -c1-12)
  packages=${STEPSCOPE_PACKAGES:-}
  if [[ -z $packages ]]; then
    packages=conda
    [[ -e $environment/.complete || -n $(conda_tool) || -z $(type -P apt-get) ]] || packages=apt
  fi
  case $packages in
    conda) ;;
    apt) environment=$cache/venv-$(cat "$root"/packaging/apt/*requirements.txt | sha256sum | cut -c1-12) ;;
    *) refuse "STEPSCOPE_PACKAGES is '$packages'; set it to conda or apt" ;;
  esac
}

create_conda_environment() {
  local tool create=(create --yes)
  tool=$(conda_tool) ||
    refuse "the compiler, Qt and PyTorch come from conda-forge, and no micromamba, mamba or conda is on PATH;" \
      "install one of them (micromamba is a single file and needs no root) and run this again"
  [[ $tool != */conda ]] || create=(env create)
  "$tool" "${create[@]}" --quiet --prefix "$environment" --file "$root/environment.yml" ||
    refuse "$tool could not install the environment; mend what it reports above and run this again"
}

use_conda_environment() {
  export CONDA_PREFIX=$environment CMAKE_PREFIX_PATH=$environment CXX=$environment/bin/g++
}

install_apt_packages() {
  local name installed missing=() as_root=()
  installed=$(dpkg-query --show --showformat='${db:Status-Status} ${Package}\n')
  for name in $(sed 's/#.*//' "$root/packaging/apt/packages.txt"); do
    [[ $'\n'$installed$'\n' == *$'\n'"installed $name"$'\n'* ]] || missing+=("$name")
  done
  ((${#missing[@]} > 0)) || return 0
  ((EUID == 0)) || as_root=(sudo)
  echo "dev: installing ${missing[*]}"
  { "${as_root[@]}" apt-get update -qq &&
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "${missing[@]}"; } ||
    refuse "apt could not install those; that needs root, and Debian 12 or Ubuntu 24.04 or later." \
      "Or put micromamba on PATH, which needs neither"
}

create_apt_environment() {
  local install=("$environment/bin/python" -m pip install --quiet --disable-pip-version-check)
  { /usr/bin/python3 -m venv "$environment" &&
    "${install[@]}" --no-compile --requirement "$root/packaging/apt/requirements.txt" &&
    "${install[@]}" --target "$environment/cuda" --requirement "$root/packaging/apt/header-requirements.txt"; } ||
    refuse "pip could not install the environment; mend what it reports above and run this again"
}

use_apt_environment() {
  unset CONDA_PREFIX
  export CMAKE_PREFIX_PATH=$environment/cuda CXX=/usr/bin/g++
}

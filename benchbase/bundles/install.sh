#!/bin/sh
# Install benchbase from the wheels beside this script into a new environment, without a network.
#   sh install.sh DIR    (PYTHON names the interpreter, if python3 is another version)
set -eu
wheels=$(cd "$(dirname "$0")" && pwd)
"${PYTHON:-python3}" -m venv --without-pip "${1:?name the folder for the environment}"
set -- "$1" "$wheels"/pip-[0-9]*.whl
PIP_CONFIG_FILE=/dev/null "$1/bin/python" "$2/pip" --isolated install --quiet --no-index --no-deps "$wheels"/*.whl
echo "Installed $1/bin/bench"

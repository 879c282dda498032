#!/usr/bin/env bash
# Sourced by the other scripts: `source launch/setup.sh [EXTRAS]` enters the checkout and its
# virtual environment, which it creates or updates if need be. PYTHON and VENV override both.
cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit
venv=${VENV:-.venv}
python=${PYTHON:-$(command -v "python$(<.python-version)" || echo python3)}
[[ -x $venv/bin/python ]] || "$python" -m venv "$venv"
source "$venv/bin/activate"
stamp="$venv/installed-${1:-base}"
if [[ ! $stamp -nt setup.cfg || ! $stamp -nt requirements.txt ]]; then
  python -m pip install --quiet --disable-pip-version-check --editable ".${1:+[$1]}"
  touch "$stamp"
fi

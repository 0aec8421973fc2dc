#!/bin/sh
# Gives each named Python example its own virtual environments, with uv:
# requirements/NAME.txt is installed in .venv/NAME. With nothing changed, it takes no time.
set -eu
for example in "${@:?name the folder of an example, such as examples/fastapi-aiocache}"; do
    if [ ! -d "$example/requirements" ]; then
        echo "$example is not a Python example: it has no requirements folder" >&2
        exit 2
    fi
    for requirements in "$example"/requirements/*.txt; do
        venv="$example/.venv/$(basename "$requirements" .txt)"
        [ -x "$venv/bin/python" ] || uv venv --quiet --clear --no-project --python '>=3.11' "$venv"
        uv pip sync --quiet --compile-bytecode --python "$venv/bin/python" "$requirements"
    done
done

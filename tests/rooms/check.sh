#!/usr/bin/env bash
# Holds the sources to the walls that the rooms declare (rooms.cmake). Takes the build folder.
set -euo pipefail
rooms=$(realpath "$1/rooms.txt")
cd "$(dirname "$0")/../.."
mapfile -t sources < <(find * \( -name 'build*' -o -name node_modules -o -path tests -o -path bench \
  -o -path client-lib/examples \) -type d -prune -o -name '*.[ch]' -print | sort)
awk -f tests/rooms/check.awk "$rooms" "${sources[@]}"

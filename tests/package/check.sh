#!/usr/bin/env bash
# Installs Freshet in each way that a user can, outside the checkout, and runs a program with its
# library. The copy from FetchContent is built under ThreadSanitizer, and runs the race test.
#
#   tests/package/check.sh BUILD_FOLDER
set -euo pipefail
build=$(realpath "$1")
source=$(realpath "$(dirname "$0")/../..")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
cp -r "$source/tests/package" project
strict=(-Wall -Wextra -Wpedantic -Werror)

quietly() { "$@" >log 2>&1 || { cat log; echo "failed: $*"; exit 1; }; }

echo "cmake --install, with the CMake package"
quietly cmake --install "$build" --prefix installed
export FRESHET_PROGRAM=$work/installed/bin/freshet
quietly cmake -S project -B found -DCMAKE_PREFIX_PATH="$work/installed"
quietly cmake --build found
found/with_client
found/with_client_static

echo "the libraries' names"
shared=$(find installed -name libfreshet.so)
readelf -d "$shared" >dynamic
grep -q 'SONAME.*libfreshet\.so\.[0-9]' dynamic
{ nm -DAg --defined-only "$shared"; nm -Ag --defined-only "${shared%.so}.a"; } >names
if grep -v ' freshet_[a-z_]*$' names; then exit 1; fi

echo "the manual's commands, in a fresh copy of the project"
mkdir fresh shims
tar -C "$source" --anchored --exclude='./build*' --exclude=./node_modules --exclude=./.git \
  --exclude=./freshet-data -c . | tar -C fresh -x
# What would change this machine goes to a folder instead.
printf '#!/bin/sh\nDESTDIR=%s exec "$@"\n' "$work/local" >shims/sudo
printf '#!/bin/sh\nexec dpkg-deb --raw-extract "$2" %s\n' "$work/root" >shims/apt
printf '#!/bin/sh\n' >shims/ldconfig
chmod +x shims/*
sed -n '/^## Get it/,/^Then/p' "$source/docs/client.md" | sed '1,/^```sh/d; /^```/,$d' >commands
grep -q cpack commands
# Unoptimised, to keep the test short.
quietly env -C fresh -u MAKEFLAGS PATH="$work/shims:$PATH" CMAKE_BUILD_TYPE=None \
  bash -exc "make; $(sed 's/ && /; /' commands)"
grep -q '^Depends:.*libzmq5' root/DEBIAN/control
grep -q systemd-sysusers root/DEBIAN/postinst

echo "the units, and the files that the manual links to"
for prefix in local/usr/local root/usr; do
  "$prefix/bin/freshet" --help >log
  for unit in "$source"/deploy/systemd/*.service; do
    cmp "$unit" "$prefix/lib/systemd/system/${unit##*/}"
    grep -q '^StartLimitIntervalSec=0' "$unit"
  done
  cmp "$source/deploy/systemd/freshet.sysusers" "$prefix/lib/sysusers.d/freshet.conf"
  for page in "$prefix"/share/doc/freshet/{,docs/,deploy/}*.md; do
    for link in $(grep -oP '\]\(\K[\w./-]+(?=[)#])' "$page"); do
      [[ -e ${page%/*}/$link ]] || { echo "$page links to $link, which is not installed"; exit 1; }
    done
  done
done

echo "the .deb, with pkg-config, as C99 and C++"
PKG_CONFIG_PATH=$work/$(dirname "$(find root -name freshet.pc)")
export PKG_CONFIG_PATH
read -ra flags <<<"$(pkg-config --cflags --libs freshet)"
read -ra static_flags <<<"$(pkg-config --cflags --libs --static freshet)"
cc -std=c99 "${strict[@]}" project/first_push.c "${static_flags[@]/-lfreshet/-l:libfreshet.a}" -o as_c
c++ -x c++ "${strict[@]}" project/first_push.c "${flags[@]}" -o as_cxx
FRESHET_PROGRAM='' PATH=$work/root/usr/bin ./as_c
LD_LIBRARY_PATH=$PKG_CONFIG_PATH/.. ./as_cxx

echo "FetchContent, under ThreadSanitizer"
# Only the client's folders are there, so it can need nothing of the server's.
mkdir origin
cp -r "$source"/{CMakeLists.txt,rooms.cmake,base,proto,client-lib} origin
git -C origin init -qb main
git -C origin add CMakeLists.txt rooms.cmake base proto client-lib \
  ':!client-lib/examples' ':!client-lib/js'
git -C origin -c user.name=test -c user.email=test@localhost commit -qm copy
quietly cmake -S project -B fetched -DFRESHET_URL="file://$work/origin" \
  -DCMAKE_C_FLAGS="-g1 -fsanitize=thread"
if grep -E '^(lmdb|libczmq|libjwt|libevent)_FOUND' fetched/CMakeCache.txt; then exit 1; fi
quietly cmake --build fetched --parallel "$(nproc)" --target race
# libzmq's lock-free queues are not instrumented, so its own accesses cannot be judged.
echo called_from_lib:libzmq.so >suppressions
TSAN_OPTIONS="halt_on_error=1 suppressions=$work/suppressions" fetched/race

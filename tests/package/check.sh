#!/usr/bin/env bash
# Gets the client library in each way that a user can, outside the checkout, and runs a program with
# it. The copy from FetchContent is built under ThreadSanitizer, and runs the race test.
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

echo "the .deb, with pkg-config, as C99 and C++"
quietly cpack --config "$build/CPackConfig.cmake" -B deb
[[ $(dpkg-deb --field deb/*.deb Depends) == *libzmq5* ]]
dpkg-deb --extract deb/*.deb root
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
cp -r "$source"/{CMakeLists.txt,base,proto,client-lib} origin
git -C origin init -qb main
git -C origin add CMakeLists.txt base proto ':(glob)client-lib/*'
git -C origin -c user.name=test -c user.email=test@localhost commit -qm copy
quietly cmake -S project -B fetched -DFRESHET_URL="file://$work/origin" \
  -DCMAKE_C_FLAGS="-g1 -fsanitize=thread"
if grep -E '^(lmdb|libczmq|libjwt|libevent)_FOUND' fetched/CMakeCache.txt; then exit 1; fi
quietly cmake --build fetched --parallel "$(nproc)" --target race
# libzmq's lock-free queues are not instrumented, so its own accesses cannot be judged.
echo called_from_lib:libzmq.so >suppressions
TSAN_OPTIONS="halt_on_error=1 suppressions=$work/suppressions" fetched/race

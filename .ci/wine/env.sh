# Sourced by the Windows checkers: prepares Wine, and stops its server when they end.
need_packages wine wine64 gcc-mingw-w64-x86-64-win32 llvm-14
.ci/wine/setup.sh
export WINEPREFIX=$PREFIX/wine WINEPATH=$PREFIX/win WINEDEBUG=-all WINEDLLOVERRIDES='mscoree,mshtml='
trap 'wineserver -k || true' EXIT

#!/bin/sh
# Written by xtask-dist, and run by rustc as its linker. It passes every link on, except that of the shipped library.
# For that, the output is the working directory, the search path and the arguments, each ended by a NUL, and the inputs
# that rustc deletes afterwards are kept beside it.
set -e
is_shipped=
output=
previous=
temporary=
for argument; do
    if [ "$previous" = -o ]; then output=$argument; fi
    case $argument in
    {{ mark }}) is_shipped=yes ;;
    */rustc*/symbols.o) temporary=${argument%/*} ;;
    esac
    previous=$argument
done
if [ -z "$is_shipped" ]; then
    exec {{ linker }} "$@"
fi
printf '%s\0' "$(pwd -P)" "$PATH" "$@" >"$output"

rm -rf "$output.inputs"
mkdir "$output.inputs"
cp -R "$temporary"/. "$output.inputs"
for argument; do
    shift
    case $argument in
    *.rcgu.o) set -- "$@" "$argument" ;;
    esac
done
ln "$@" "$output.inputs" 2>/dev/null || cp -f "$@" "$output.inputs"

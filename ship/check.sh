# Starts the program that is shipped, on another platform through its emulator.
for program in "$XTASK_DIST_STAGE"/bin/xtask-dist*; do
    eval "set -- ${XTASK_DIST_RUNNER:-}"
    "$@" "$program" --version | grep '^xtask-dist '
    "$@" "$program" sdk show cuda 13.0 | grep packages
done

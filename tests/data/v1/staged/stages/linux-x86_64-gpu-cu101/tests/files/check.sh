grep -q "stands for" "$XTASK_DIST_LIBRARY"

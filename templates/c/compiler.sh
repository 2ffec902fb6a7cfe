#!/bin/sh
# Written by xtask-dist, for tools that take only the path of a compiler.
exec {{ command }} "$@"

{# Tests a packed stage on a runner that has a GPU and no checkout. Each line is a step. #}
{% set with_mirror = "XTASK_DIST_MIRROR=${XTASK_DIST_MIRROR:-" ~ mirror ~ "} " if mirror else "" %}
rm -rf dist/stage/{{ id }} && mkdir -p dist/stage && tar -C dist/stage -xzf stages/{{ id }}.tar.gz
{{ with_mirror }}xtask-dist test --stage dist/stage/{{ id }} --require-device
tar -C dist/stage -czf stages/{{ id }}.tested.tar.gz {{ id }}

{# Packs a stage for the jobs that follow its build. This is one step. #}
mkdir -p stages && tar -C dist/stage -czf stages/{{ id }}.tar.gz {{ id }}

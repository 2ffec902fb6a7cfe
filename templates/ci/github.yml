{% set open = "${{" %}
{% set close = "}}" %}
{% set take_tool = '      - uses: actions/download-artifact@v4
        with: {name: tool, path: .xtask-dist/bin}
      - run: chmod +x .xtask-dist/bin/xtask-dist && echo "$PWD/.xtask-dist/bin" >> "$GITHUB_PATH"' %}
# Written by `xtask-dist ci generate --engine github`. Change matrix.toml, and run that again.
name: xtask-dist
on:
  push:
  pull_request:
permissions:
  contents: read

jobs:
  tool:
    runs-on: [{{ labels | map("json") | join(", ") }}]
    steps:
      - uses: actions/checkout@v4
{% for line in install %}
      - run: {{ line | json }}
{% endfor %}
      - run: mkdir tool && cp "$(command -v xtask-dist)" tool/
      - uses: actions/upload-artifact@v4
        with: {name: tool, path: tool/xtask-dist}
{% for job in jobs %}

  build-{{ job.key }}:
    needs: tool
    runs-on: [{{ labels | map("json") | join(", ") }}]
    steps:
      - uses: actions/checkout@v4
{{ take_tool }}
      - uses: actions/cache@v4
        with:
          path: ~/.cache/xtask-dist/packages
          key: {{ ("sdk-" ~ job.id ~ "-" ~ open ~ " hashFiles('" ~ (lock | replace("'", "''")) ~ "') " ~ close) | json }}
{% for line in setup + job.script %}
      - run: {{ line | json }}
{% endfor %}
      - uses: actions/upload-artifact@v4
        with: {name: stage-{{ job.id }}, path: stages/{{ job.id }}.tar.gz}
{% if job.gpu_labels %}

  device-{{ job.key }}:
    needs: build-{{ job.key }}
    # A fork's code does not run on the project's own machines.
    if: github.event_name == 'push'
    runs-on: [{{ job.gpu_labels | map("json") | join(", ") }}]
    steps:
{{ take_tool }}
      - uses: actions/download-artifact@v4
        with: {name: stage-{{ job.id }}, path: stages}
{% for line in job.on_device %}
      - run: {{ line | json }}
{% endfor %}
      - uses: actions/upload-artifact@v4
        with: {name: stage-{{ job.id }}.tested, path: stages/{{ job.id }}.tested.tar.gz}
{% endif %}
{% endfor %}

  release:
    if: startsWith(github.ref, 'refs/tags/')
    needs:
{% for job in jobs %}
      - {{ "device" if job.gpu_labels else "build" }}-{{ job.key }}
{% endfor %}
    runs-on: [{{ labels | map("json") | join(", ") }}]
{% if has_pypi %}
    permissions: {contents: read, id-token: write}
{% endif %}
    steps:
      - uses: actions/checkout@v4
{{ take_tool }}
      - uses: actions/cache@v4
        with:
          path: ~/.cache/xtask-dist/packages
          key: {{ ("sdk-release-" ~ open ~ " hashFiles('" ~ (lock | replace("'", "''")) ~ "') " ~ close) | json }}
      - uses: actions/download-artifact@v4
        with: {pattern: stage-*, merge-multiple: true, path: stages}
{% for line in setup + release %}
      - run: {{ line | json }}
{% endfor %}
{% if secrets %}
        env:
{% for name in secrets %}
          {{ name }}: {{ open }} secrets.{{ name }} {{ close }}
{% endfor %}
{% endif %}
      - uses: actions/upload-artifact@v4
        with:
          name: packages
          path: |
            dist/manifest.json
            dist/packages

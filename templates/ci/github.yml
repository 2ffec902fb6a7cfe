{% set open = "${{" %}
{% set close = "}}" %}
{% set runs_on = "[" ~ (labels | map("json") | join(", ")) ~ "]" %}
{% set use_checkout = ("actions/checkout@" ~ actions.checkout) | json %}
{% set use_restore = ("actions/cache/restore@" ~ actions.cache) | json %}
{% set use_save = ("actions/cache/save@" ~ actions.cache) | json %}
{% set use_upload = ("actions/upload-artifact@" ~ actions.upload_artifact) | json %}
{% set use_download = ("actions/download-artifact@" ~ actions.download_artifact) | json %}
{# The history and the tags are for builds that run `git describe`, and for the version of a nightly. #}
{% set checkout %}
      - uses: {{ use_checkout }}
        with:
          fetch-depth: 0
{% if submodules %}
          submodules: recursive
          token: {{ open }} secrets.XTASK_DIST_SUBMODULES_TOKEN || github.token {{ close }}
{% endif %}
{% if uses_lfs %}
          lfs: true
{% endif %}
{% endset %}
{% set take_tool %}
      - uses: {{ use_download }}
        with: {name: tool, path: .xtask-dist/bin}
      - run: chmod +x .xtask-dist/bin/xtask-dist && echo "$PWD/.xtask-dist/bin" >> "$GITHUB_PATH"
{% endset %}
{% set take_version %}
{% if schedule %}
    env:
      XTASK_DIST_CI_VERSION: {{ open }} needs.tool.outputs.version {{ close }}
{% endif %}
{% endset %}
# Written by `xtask-dist ci generate --engine github`. Change matrix.toml, and run that again.
name: xtask-dist
on:
  push:
  pull_request:
{% if schedule %}
  schedule:
    - cron: {{ schedule | json }}
{% endif %}
permissions:
  contents: read

jobs:
  tool:
    runs-on: {{ runs_on }}
{% if schedule %}
    permissions: {actions: read, contents: read}
{% endif %}
    outputs:
      version: {{ open }} steps.version.outputs.XTASK_DIST_CI_VERSION {{ close }}
      channel: {{ open }} steps.version.outputs.XTASK_DIST_CI_CHANNEL {{ close }}
    steps:
{{ checkout }}{{ install }}      - id: version
        run: {{ (".xtask-dist/bin/" ~ version_command ~ ' >> "$GITHUB_OUTPUT"') | json }}
{% if schedule %}
        env:
          GITHUB_TOKEN: {{ open }} github.token {{ close }}
{% endif %}
      - uses: {{ use_upload }}
        with: {name: tool, path: .xtask-dist/bin/xtask-dist, include-hidden-files: true, overwrite: true}
{% for tool in foreign_tools %}

  tool-{{ tool.platform }}:
{% if not tool.is_hosted %}
    if: github.event_name != 'pull_request'
{% endif %}
    runs-on: [{{ tool.labels | map("json") | join(", ") }}]
    defaults: {run: {shell: bash}}
    steps:
{{ checkout }}{{ install }}      - uses: {{ use_upload }}
        with: {name: tool-{{ tool.platform }}, path: .xtask-dist/bin/{{ tool.program }}, include-hidden-files: true, overwrite: true}
{% endfor %}
{% for job in jobs %}
{% set cache_key = ("sdk-" ~ job.id ~ "-" ~ open ~ " hashFiles('" ~ (lock | replace("'", "''")) ~ "') " ~ close) | json %}

  build-{{ job.key }}:
    needs: tool
    runs-on: {{ runs_on }}
{{ take_version }}    steps:
{{ checkout }}{{ take_tool }}      - id: sdk
        uses: {{ use_restore }}
        with:
          path: ~/.cache/xtask-dist/packages
          key: {{ cache_key }}
{% set crates_key = ("crates/" ~ job.platform ~ "/" ~ job.id ~ "/" ~ open ~ " github.sha " ~ close) | json %}
{% if job.crates_dir %}
      # Without crates of its own, a job starts from those of another variant.
      - id: crates
        uses: {{ use_restore }}
        with:
          path: {{ job.crates_dir }}
          key: {{ crates_key }}
          restore-keys: |
            crates/{{ job.platform }}/{{ job.id }}/
            crates/{{ job.platform }}/
{% endif %}
{{ setup }}{% for line in job.script %}
      - run: {{ line | json }}
{% endfor %}
      - uses: {{ use_upload }}
        with: {name: stage-{{ job.id }}, path: stages/{{ job.id }}.tar.gz, overwrite: true}
      # Every branch and tag can restore the default branch's cache, and none can restore another's.
      - if: steps.sdk.outputs.cache-hit != 'true' && github.ref_name == github.event.repository.default_branch
        uses: {{ use_save }}
        with:
          path: ~/.cache/xtask-dist/packages
          key: {{ cache_key }}
{% if job.crates_dir %}
      - if: steps.crates.outputs.cache-hit != 'true' && github.ref_name == github.event.repository.default_branch
        uses: {{ use_save }}
        with:
          path: {{ job.crates_dir }}
          key: {{ crates_key }}
{% endif %}
{% if job.device_labels %}

  device-{{ job.key }}:
{% if job.foreign %}
    needs: [build-{{ job.key }}, tool-{{ job.foreign.platform }}]
{% else %}
    needs: build-{{ job.key }}
{% endif %}
{% if not job.foreign or not job.foreign.is_hosted %}
    # A fork's code does not run on the project's own machines.
    if: github.event_name != 'pull_request'
{% endif %}
    runs-on: [{{ job.device_labels | map("json") | join(", ") }}]
{% if job.foreign %}
    defaults: {run: {shell: bash}}
    steps:
      - uses: {{ use_download }}
        with: {name: tool-{{ job.foreign.platform }}, path: .xtask-dist/bin}
      - run: chmod +x .xtask-dist/bin/{{ job.foreign.program }} && echo "$GITHUB_WORKSPACE/.xtask-dist/bin" >> "$GITHUB_PATH"
{% else %}
    steps:
{{ take_tool }}{% endif %}
      - uses: {{ use_download }}
        with: {name: stage-{{ job.id }}, path: stages}
{% for line in job.on_device %}
      - run: {{ line | json }}
{% endfor %}
      - uses: {{ use_upload }}
        with: {name: stage-{{ job.id }}.tested, path: stages/{{ job.id }}.tested.tar.gz, overwrite: true}
{% endif %}
{% endfor %}
{% for publish in publish_jobs %}

  {{ publish.channels[0] }}:
    if: needs.tool.outputs.channel == '{{ publish.channels | join("' || needs.tool.outputs.channel == '") }}'
    needs:
      - tool
{% for job in jobs %}
      - {{ "device" if job.device_labels else "build" }}-{{ job.key }}
{% endfor %}
    runs-on: {{ runs_on }}
{% if publish.environment %}
    environment: {{ publish.environment | json }}
{% endif %}
    permissions:
{% for scope, level in publish.access.permissions | dictsort %}
      {{ scope }}: {{ level }}
{% endfor %}
{{ take_version }}    steps:
{{ checkout }}          persist-credentials: false
{{ take_tool }}{% for job in jobs %}
      - uses: {{ use_download }}
        with: {name: stage-{{ job.id }}{{ ".tested" if job.device_labels else "" }}, path: stages}
{% endfor %}
{{ setup }}{% for line in publish.package %}
      - run: {{ line | json }}
{% endfor %}
{{ publish.login_actions }}      - name: Publish
{# The indentation is stated, since a command may start with a space. #}
        run: |2
{% for command in publish.access.commands + [publish.publish] %}
{% for line in command | lines %}
          {{ line }}
{% endfor %}
{% endfor %}
{% if publish.access.variables %}
        env:
{% for name, expression in publish.access.variables | dictsort %}
          {{ name }}: {{ open }} {{ expression }} {{ close }}
{% endfor %}
{% endif %}
      - uses: {{ use_upload }}
{% if not publish.has_only_copy %}
        # The release is out, so a lack of storage does not fail it.
        continue-on-error: true
{% endif %}
        with:
          name: packages
          overwrite: true
          compression-level: 0
          path: |
            dist/manifest.json
{% if publish.keeps_packages %}
            dist/packages
{% endif %}
{% endfor %}

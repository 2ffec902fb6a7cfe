# Written by `xtask-dist ci generate --engine gitlab`. Change matrix.toml, and run that again.
stages: [tool, build, device, release]

.cpu:
  image: {{ image | json }}
{% if labels %}
  tags: [{{ labels | map("json") | join(", ") }}]
{% endif %}
{# The history and the tags are for builds that run `git describe`, and for the version of a nightly. #}
  variables:
    GIT_DEPTH: "0"
{% if submodules %}
    GIT_SUBMODULE_STRATEGY: recursive
    GIT_SUBMODULE_FORCE_HTTPS: "true"
{% endif %}

.with-tool:
  before_script:
    - chmod +x .xtask-dist/bin/xtask-dist
    - export PATH="$PWD/.xtask-dist/bin:$PATH" XTASK_DIST_CACHE="${XTASK_DIST_CACHE:-$PWD/.xtask-dist/cache}"

tool:
  extends: .cpu
  stage: tool
  script:
{{ install }}    - {{ (".xtask-dist/bin/" ~ version_command ~ " > .xtask-dist/version.env") | json }}
  artifacts:
    paths: [.xtask-dist/bin/xtask-dist]
    reports:
      dotenv: .xtask-dist/version.env
{% for tool in foreign_tools %}

tool-{{ tool.platform }}:
  stage: tool
  tags: [{{ tool.labels | map("json") | join(", ") }}]
  script:
{{ install }}    - mkdir -p .xtask-dist/{{ tool.platform }} && mv .xtask-dist/bin/{{ tool.program }} .xtask-dist/{{ tool.platform }}/
  artifacts:
    paths: [.xtask-dist/{{ tool.platform }}/{{ tool.program }}]
{% endfor %}
{% for job in jobs %}

build-{{ job.key }}:
  extends: [.cpu, .with-tool]
  stage: build
  needs: [tool]
  cache:
{% if job.crates_dir %}
    - key: {files: [{{ lock | json }}], prefix: {{ job.key }}}
      paths: [.xtask-dist/cache/packages]
    - key: crates-{{ job.platform }}
      paths: [{{ job.crates_dir }}]
{% else %}
    key: {files: [{{ lock | json }}], prefix: {{ job.key }}}
    paths: [.xtask-dist/cache/packages]
{% endif %}
  script:
{{ setup }}{% for line in job.script %}
    - {{ line | json }}
{% endfor %}
  artifacts:
    when: always
    paths: [stages/{{ job.id }}.tar.gz]
    reports:
      junit: dist/stage/{{ job.id }}/junit.xml
{% if job.device_labels %}

device-{{ job.key }}:
{% if job.foreign %}
  before_script:
    - chmod +x .xtask-dist/{{ job.foreign.platform }}/{{ job.foreign.program }}
    - export PATH="$PWD/.xtask-dist/{{ job.foreign.platform }}:$PATH"
{% else %}
  extends: .with-tool
{% endif %}
  stage: device
  needs: [tool{{ "-" ~ job.foreign.platform if job.foreign else "" }}, build-{{ job.key }}]
  tags: [{{ job.device_labels | map("json") | join(", ") }}]
  variables:
    GIT_STRATEGY: none
  script:
{% for line in job.on_device %}
    - {{ line | json }}
{% endfor %}
  artifacts:
    when: always
    paths: [stages/{{ job.id }}.tested.tar.gz]
    reports:
      junit: dist/stage/{{ job.id }}/junit.xml
{% endif %}
{% endfor %}
{% for publish in publish_jobs %}

{{ publish.channels[0] }}:
  extends: [.cpu, .with-tool]
  stage: release
{# Rules cannot read what the first job decided. That job fails if a tag that matches them is not the version's. #}
  rules:
{% for channel in publish.channels %}
{% if channel == "nightly" %}
    - if: $CI_PIPELINE_SOURCE == "schedule" && $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
{% else %}
    - if: $CI_COMMIT_TAG =~ /{{ tag_pattern }}{{ "$" if channel == "release" else "-" }}/
{% endif %}
{% endfor %}
{% if publish.environment %}
  environment: {{ publish.environment | json }}
{% endif %}
{% if publish.access.id_tokens %}
  # An identity token lasts as long as the job may, and is first used after packaging.
  timeout: 3h
  id_tokens:
{% for name, audience in publish.access.id_tokens | dictsort %}
    {{ name }}: {aud: {{ audience | json }}}
{% endfor %}
{% endif %}
  cache:
    key: {files: [{{ lock | json }}], prefix: release}
    paths: [.xtask-dist/cache/packages]
  script:
{{ setup }}{% for line in publish.package + publish.access.commands + [publish.publish] %}
    - {{ line | json }}
{% endfor %}
  artifacts:
    paths: [dist/manifest.json{{ ", dist/packages" if publish.keeps_packages else "" }}]
{% endfor %}

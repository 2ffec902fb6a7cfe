# Written by `xtask-dist ci generate --engine gitlab`. Change matrix.toml, and run that again.
stages: [tool, build, device, release]

.cpu:
  image: {{ image | json }}
{% if labels %}
  tags: [{{ labels | map("json") | join(", ") }}]
{% endif %}

.with-tool:
  before_script:
    - chmod +x .xtask-dist/bin/xtask-dist
    - export PATH="$PWD/.xtask-dist/bin:$PATH" XTASK_DIST_CACHE="${XTASK_DIST_CACHE:-$PWD/.xtask-dist/cache}"

tool:
  extends: .cpu
  stage: tool
  script:
{% for line in install %}
    - {{ line | json }}
{% endfor %}
    - mkdir -p .xtask-dist/bin && cp "$(command -v xtask-dist)" .xtask-dist/bin/
  artifacts:
    paths: [.xtask-dist/bin/xtask-dist]
{% for job in jobs %}

build-{{ job.key }}:
  extends: [.cpu, .with-tool]
  stage: build
  needs: [tool]
  cache:
    key: {files: [{{ lock | json }}], prefix: {{ job.key }}}
    paths: [.xtask-dist/cache/packages]
  script:
{% for line in setup + job.script %}
    - {{ line | json }}
{% endfor %}
  artifacts:
    when: always
    paths: [stages/{{ job.id }}.tar.gz]
    reports:
      junit: dist/stage/{{ job.id }}/junit.xml
{% if job.gpu_labels %}

device-{{ job.key }}:
  extends: .with-tool
  stage: device
  needs: [tool, build-{{ job.key }}]
  tags: [{{ job.gpu_labels | map("json") | join(", ") }}]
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

release:
  extends: [.cpu, .with-tool]
  stage: release
  rules:
    - if: $CI_COMMIT_TAG
  cache:
    key: {files: [{{ lock | json }}], prefix: release}
    paths: [.xtask-dist/cache/packages]
  script:
{% for line in setup + release %}
    - {{ line | json }}
{% endfor %}
  artifacts:
    paths: [dist/manifest.json, dist/packages]

<?xml version="1.0" encoding="UTF-8"?>
<testsuites>
  <testsuite name="{{ name | xml }}" tests="{{ cases | length }}" failures="{{ failures }}" errors="0" skipped="{{ skipped }}">
{% for case in cases %}
    <testcase classname="{{ name | xml }}.{{ case.group | xml }}" name="{{ case.name | xml }}" time="{{ case.seconds | round(3) }}">
{% if case.outcome == "failed" %}
      <failure message="failed">{{ case.output | xml }}</failure>
{% elif case.outcome == "no-device" %}
      <skipped message="not run: it needs a GPU"/>
{% elif case.outcome == "ignored" %}
      <skipped message="ignored"/>
{% endif %}
    </testcase>
{% endfor %}
  </testsuite>
</testsuites>

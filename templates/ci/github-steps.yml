{# A list of the user's steps, at the indentation of a job's steps. #}
{% for step in steps %}
{% if step.run is defined %}
      - run: {{ step.run | json }}
{% if step.secrets %}
        env:
{% for name in step.secrets %}
          {{ name }}: {{ "${{" }} secrets.{{ name }} {{ "}}" }}
{% endfor %}
{% endif %}
{% else %}
      - uses: {{ step.uses | json }}
{% if step["with"] %}
        with:
{% for name, value in step["with"] | dictsort %}
          {{ name | json }}: {{ value | json }}
{% endfor %}
{% endif %}
{% endif %}
{% endfor %}

{# A list of the user's steps, at the indentation of a job's script. GitLab gives each job all of the secrets. #}
{% for step in steps %}
    - {{ step.run | json }}
{% endfor %}

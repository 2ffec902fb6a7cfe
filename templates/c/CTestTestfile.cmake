{% for test in tests %}
add_test({{ test.name | cmake }} {{ test.command | map("cmake") | join(" ") if test.command else "NOT_AVAILABLE" }})
{% for property in test.properties %}
set_tests_properties({{ test.name | cmake }} PROPERTIES {{ property.name }} {{ property.value | cmake }})
{% endfor %}
{% endfor %}

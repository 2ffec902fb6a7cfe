<dependency>
  <groupId>{{ group }}</groupId>
  <artifactId>{{ artifact }}</artifactId>
  <version>{{ version }}</version>
</dependency>
{% for classifier in classifiers %}
<dependency>
  <groupId>{{ group }}</groupId>
  <artifactId>{{ artifact }}</artifactId>
  <version>{{ version }}</version>
  <classifier>{{ classifier }}</classifier>
</dependency>
{% endfor %}

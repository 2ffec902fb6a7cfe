<repository>
  <id>{{ artifact | xml }}</id>
  <url>{{ url | xml }}</url>
</repository>

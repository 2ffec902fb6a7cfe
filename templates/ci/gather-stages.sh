{# Unpacks each packed stage into a directory of its own, below gathered/stages. This is one step. #}
for stage in stages/*.tar.gz; do mkdir -p "gathered/$stage" && tar -C "gathered/$stage" -xzf "$stage"; done

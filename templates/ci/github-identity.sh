{# Asks GitHub for an identity token, and hides it in the log. These lines run in one shell. #}
response=$(curl --fail --silent --show-error --retry 3 --header "Authorization: Bearer $ACTIONS_ID_TOKEN_REQUEST_TOKEN" --get --data-urlencode {{ audience }} "$ACTIONS_ID_TOKEN_REQUEST_URL")
{{ variable }}=$(jq --exit-status --raw-output .value <<< "$response")
echo "::add-mask::${{ variable }}" && export {{ variable }}

{# Sets the variables from which the tool and AWS's own clients assume a role. These lines run in one shell. #}
export AWS_ROLE_ARN={{ role }} AWS_WEB_IDENTITY_TOKEN_FILE="${RUNNER_TEMP:-$PWD/.xtask-dist}/aws-identity"
(umask 077 && printf %s "${{ variable }}" > "$AWS_WEB_IDENTITY_TOKEN_FILE")

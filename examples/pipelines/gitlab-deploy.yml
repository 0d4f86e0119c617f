# .gitlab-ci.yml: reads one credential, with no stored AWS key. Make its role from
#   tokenwheel policy deployer --cluster prod --gitlab acme/web:main
# If another project once had this path, GitLab needs the project's id as the subject: --gitlab 1234:main
deploy:
  image: alpine:3.22
  rules:
    # The role trusts this branch. Protect it.
    - if: $CI_COMMIT_BRANCH == "main"
  id_tokens:
    AWS_ID_TOKEN:
      aud: sts.amazonaws.com
  variables:
    AWS_ROLE_ARN: arn:aws:iam::111122223333:role/web-deploy
    AWS_DEFAULT_REGION: eu-west-1
    MIRROR: tokenwheel/credentials/deployer/prod
    FIELD: kubeconfig
  before_script:
    - apk add --no-cache aws-cli jq kubectl
  script:
    # Outside the project's folder, from which artifacts and caches are taken.
    - |
      set -o pipefail
      private=$(mktemp -d)
      trap 'rm -rf "$private"' EXIT
      printf %s "$AWS_ID_TOKEN" > "$private/id-token"
      AWS_WEB_IDENTITY_TOKEN_FILE="$private/id-token" \
        aws secretsmanager get-secret-value --secret-id "$MIRROR" --query SecretString --output text |
        jq -je --arg field "$FIELD" '.[$field]' > "$private/credential"
    # A script cannot add to what GitLab masks. This hides the value's lines and long words in a command's output.
    - |
      masked() {
        "$@" 2>&1 | jq -nrR --unbuffered --rawfile value "$private/credential" '
          [$value | splits("[\r\n]+") | gsub("^\\s+|\\s+$"; "") | select(. != "") | (., scan("[\\w.+/=-]{20,}"))]
          | sort_by(-length) as $hidden | inputs | reduce $hidden[] as $text (.; split($text) | join("[MASKED]"))'
      }
    - masked kubectl --kubeconfig "$private/credential" apply --namespace web --filename manifests/

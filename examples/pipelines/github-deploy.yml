# .github/workflows/deploy.yml: reads one credential, with no stored AWS key. Make its role from
#   tokenwheel policy deployer --cluster prod --github acme/web:production
name: Deploy

on:
  push:
    branches: [main]

permissions: {}

jobs:
  deploy:
    runs-on: ubuntu-latest
    # The role trusts this environment. Limit its deployment branches to main.
    # GitHub Free cannot in a private repository: there, drop this line and make the role with --github acme/web.
    environment: production
    permissions:
      contents: read
      id-token: write
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false

      - uses: aws-actions/configure-aws-credentials@v4
        with:
          role-to-assume: arn:aws:iam::111122223333:role/web-deploy
          aws-region: eu-west-1
          role-duration-seconds: 900

      - name: Read the credential
        shell: bash
        env:
          MIRROR: tokenwheel/credentials/deployer/prod
          FIELD: kubeconfig
        run: |
          umask 077
          aws secretsmanager get-secret-value --secret-id "$MIRROR" --query SecretString --output text |
            jq -je --arg field "$FIELD" '.[$field]' > "$RUNNER_TEMP/credential"
          # A mask covers one line. Long words get their own, so that a token is also hidden without its line.
          jq -rRs 'splits("[\r\n]+") | gsub("^\\s+|\\s+$"; "") | select(. != "") | (., scan("[\\w.+/=-]{20,}"))
            | "::add-mask::" + gsub("%"; "%25")' "$RUNNER_TEMP/credential"

      - name: Deploy
        env:
          KUBECONFIG: ${{ runner.temp }}/credential
        run: kubectl apply --namespace web --filename manifests/

# .github/workflows/plan.yml: comments on a pull request with what its team files would change. Make its role from
#   tokenwheel policy --plan --github acme/platform:plan
name: Plan

# Not pull_request, which would run the author's own copy of this file with the role.
# A public repository must first allow this event for this workflow, in an Actions policy.
on:
  pull_request_target:
    branches: [main]
    paths: ['teams/**']

permissions: {}

concurrency:
  group: plan-${{ github.event.pull_request.number }}
  cancel-in-progress: true

jobs:
  plan:
    # A plan shows the fleet's names, and costs calls to its clusters. A fork gets none.
    if: github.event.pull_request.head.repo.full_name == github.repository
    runs-on: ubuntu-latest
    timeout-minutes: 10
    # The role trusts this environment. Limit its deployment branches to main, which GitHub Free cannot in a private repository.
    environment: plan
    permissions:
      contents: read
      id-token: write
      pull-requests: write
    steps:
      # This is main. Never check out or run the pull request here.
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
          persist-credentials: false

      - uses: actions/setup-node@v4
        with:
          node-version: 22

      - run: npm ci

      - name: Take the team files, as they would be after a merge
        shell: bash
        env:
          HEAD_SHA: ${{ github.event.pull_request.head.sha }}
        # A symbolic link arrives as a plain file, so it cannot lead to one of the runner's.
        run: |
          tree=$(git merge-tree --write-tree HEAD "$HEAD_SHA") || { echo 'Resolve the conflict with main first.'; exit 1; }
          git -c core.symlinks=false restore --source "$tree" -- teams

      - uses: aws-actions/configure-aws-credentials@v4
        with:
          role-to-assume: arn:aws:iam::111122223333:role/tokenwheel-plan
          aws-region: eu-west-1
          role-duration-seconds: 900

      - name: Plan
        id: plan
        shell: bash
        run: node_modules/.bin/tokenwheel plan tokenwheel.yaml --remote --markdown > "$RUNNER_TEMP/plan.md"

      - name: Comment
        if: ${{ !cancelled() && steps.plan.outcome != 'skipped' }}
        shell: bash
        env:
          GH_TOKEN: ${{ github.token }}
          PULL_REQUEST: ${{ github.event.pull_request.html_url }}
        run: |
          [ -s "$RUNNER_TEMP/plan.md" ] || echo "There is no plan. The job's log says why." > "$RUNNER_TEMP/plan.md"
          gh pr comment "$PULL_REQUEST" --body-file "$RUNNER_TEMP/plan.md" --edit-last --create-if-none

name: Publish the book

on:
  push:
    branches: [main]
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: publish
  cancel-in-progress: false

jobs:
  build:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version: "3.11"
      - uses: actions/setup-node@v6
        with:
          node-version: 24
      # Nothing is cached, so every published output comes from this commit. The launch links
      # take the address from GITHUB_REPOSITORY, which Actions sets.
      - run: make book
        env:
          ICCL_REQUIRE_RUNTIME: "1" # fail rather than publish without Python in the page
      - uses: actions/upload-artifact@v7
        with:
          name: site
          path: _build/html
          if-no-files-found: error
          retention-days: 1

  publish:
    needs: build
    runs-on: ubuntu-latest
    timeout-minutes: 15
    permissions:
      contents: write
      pages: write
      id-token: write
    environment:
      name: github-pages
      url: ${{ steps.pages.outputs.page_url }}
    steps:
      - uses: actions/checkout@v7
      - uses: actions/download-artifact@v8
        with:
          name: site
          path: _build/html
      # Colab and Binder read a repository, not a web site. The branch holds a single commit, so
      # clones stay small.
      - name: Replace the gh-pages branch with the site
        id: branch
        shell: bash
        run: |
          site=_build/html
          # Notebooks already handed out pin their version, so a published wheel never changes.
          existing=$(git ls-remote --heads origin gh-pages)
          if [ -n "$existing" ]; then
            git fetch --depth=1 origin gh-pages
            if ! git log -1 --format=%s FETCH_HEAD | grep -Eq '^Publish [0-9a-f]{40,}$'; then
              echo "gh-pages holds a commit that this workflow did not make, and publishing would" \
                "destroy it. Rename or delete that branch, and run the workflow again." >&2
              exit 1
            fi
            git ls-tree --name-only FETCH_HEAD wheels/ | while read -r wheel; do
              if [ -e "$site/$wheel" ]; then
                echo "::notice::$wheel stays as first published. Raise the version to change it."
              fi
              git show "FETCH_HEAD:$wheel" > "$site/$wheel"
            done
          fi
          touch "$site/.nojekyll"
          chmod +x "$site/binder/start"
          export GIT_INDEX_FILE="$RUNNER_TEMP/site-index"
          git --work-tree="$site" add --all --force
          commit=$(git -c user.name='github-actions[bot]' \
            -c user.email='41898282+github-actions[bot]@users.noreply.github.com' \
            commit-tree "$(git write-tree)" -m "Publish $GITHUB_SHA")
          git push --force origin "$commit:refs/heads/gh-pages"
      - uses: actions/upload-pages-artifact@v5
        with:
          path: _build/html
      - id: pages
        uses: actions/deploy-pages@v5

#!/bin/sh
# `make publish RECORDS=DIR`: adds DIR's machine folders and the checkout's results/ to the `results`
# branch of origin, with a new report. The site is left in target/publish/reports, and only there with its PNGs.
# The checkout and its index are not touched.
# Usage: sh .ci/publish.sh BENCH DIR
set -eu
bench=$1
records=$2
site=$PWD/target/publish

[ -d "$records" ] || {
    echo "publish: $records is no folder, so there are no new records" >&2
    exit 2
}
export GIT_INDEX_FILE="$site.index"
export GIT_AUTHOR_NAME=Overtake GIT_AUTHOR_EMAIL=overtake@localhost
export GIT_COMMITTER_NAME=Overtake GIT_COMMITTER_EMAIL=overtake@localhost

# Another run may push first. A push is never forced, so the loser starts again on top of it.
for _ in 1 2 3; do
    rm -rf "$site" "$GIT_INDEX_FILE"
    mkdir -p "$site/results"
    git archive HEAD results | tar -x -C "$site"
    cp -R "$records/." "$site/results"
    parent=
    if git ls-remote --exit-code origin refs/heads/results >/dev/null; then
        git fetch --quiet origin refs/heads/results
        parent=$(git rev-parse FETCH_HEAD)
        # Last, so that nothing stored is replaced.
        git archive "$parent" | tar -x -C "$site"
    fi

    # A damaged record fails the job, and must not cost the new ones.
    status=0
    "$bench" report --dir "$site" || status=$?

    git --work-tree="$site" add --all --force -- . ':(exclude,glob)reports/**/*.png'
    tree=$(git write-tree)
    if [ -n "$parent" ] && [ "$tree" = "$(git rev-parse "$parent^{tree}")" ]; then
        exit "$status"
    fi
    commit=$(git commit-tree "$tree" ${parent:+-p "$parent"} -m "Add records from $(git rev-parse --short=12 HEAD)")
    git push --quiet origin "$commit:refs/heads/results" && exit "$status"
done
echo "publish: cannot push to the results branch" >&2
exit 2

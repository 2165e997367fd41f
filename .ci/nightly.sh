#!/bin/sh
# `make nightly`: runs the suite, and holds it against this machine's accepted records on the
# `results` branch. The gate runs both its binaries on today's driver, and so cannot see one change.
# Usage: MACHINE=NAME sh .ci/nightly.sh BENCH MINUTES, with DEVICE, THRESHOLD and SUMMARY if wanted.
set -eu
bench=$1
minutes=$2
threshold=${THRESHOLD:-15%}
work=target/nightly
: "${MACHINE:?name this machine, as in MACHINE=m1-max}"

mkdir -p "$work/stored"
cp -R machines "$work/"
failed=0

if git rev-parse --verify --quiet origin/results >/dev/null; then
    git archive origin/results results | tar -x -C "$work/stored"
fi

# Six rounds are too few for a comparison of so many cells.
"$bench" suite --minutes "$minutes" --rounds 8 --device "${DEVICE:-auto}" --machine "$MACHINE" \
    --against "$work/stored" --accepted accepted.json --threshold "$threshold" \
    --dir "$work" || failed=$?

# With several cards, each has a folder of its own.
for tonight in "$work"/results/*/; do
    stored=$work/stored/results/$(basename "$tonight")
    if [ -d "$stored" ]; then
        "$bench" compare "$stored" "$tonight" --accepted accepted.json \
            --threshold "$threshold" ${SUMMARY:+--summary "$SUMMARY"} || failed=$?
    else
        echo "The results branch has no record of $(basename "$tonight") yet, so nothing was" \
            "compared. Tonight's will be the first." | tee -a "${SUMMARY:-/dev/null}"
    fi
done
exit "$failed"

#!/bin/sh
# `make nightly`: measures every default sweep, and holds it against this machine's records on the
# `results` branch. The gate runs both its binaries on today's driver, and so cannot see one change.
# Usage: MACHINE=NAME sh .ci/nightly.sh BENCH, with DEVICE, THRESHOLD and SUMMARY if wanted.
set -eu
bench=$1
work=target/nightly
: "${MACHINE:?name this machine, as in MACHINE=m1-max}"

mkdir -p "$work/stored"
cp -R machines "$work/"
failed=0

# Six rounds are too few for a comparison of so many cells.
measure() {
    "$bench" "$@" --rounds 8 --device "${DEVICE:-auto}" --machine "$MACHINE" --dir "$work" || failed=$?
}
measure world-model
measure world-model --host-memory pageable
for workload in denoiser retrieval gpt train-step cnn memory experts matmul \
    saxpy sum pipeline dense inner softmax; do
    measure "$workload"
done
measure chain --no-fuse
measure matmul --precision f16
for format in f16 int4; do
    measure decode --weights-format "$format"
done

if git rev-parse --verify --quiet origin/results >/dev/null; then
    git archive origin/results results | tar -x -C "$work/stored"
fi
# With several cards, each has a folder of its own.
for tonight in "$work"/results/*/; do
    stored=$work/stored/results/$(basename "$tonight")
    if [ -d "$stored" ]; then
        "$bench" compare "$stored" "$tonight" --threshold "${THRESHOLD:-25%}" \
            ${SUMMARY:+--summary "$SUMMARY"} || failed=$?
    else
        echo "The results branch has no record of $(basename "$tonight") yet, so nothing was" \
            "compared. Tonight's will be the first." | tee -a "${SUMMARY:-/dev/null}"
    fi
done
exit "$failed"

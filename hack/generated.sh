#!/bin/sh
# Fails if "make generate" would change a file. It works on copies of the tree,
# so it changes nothing and does not mind uncommitted work.
set -eu
cd "$(dirname "$0")/.."

copies=$(mktemp -d)
trap 'rm -rf "$copies"' EXIT
mkdir "$copies/present"
tar -c --exclude=./.git --exclude=./.cache --exclude=./bin --exclude=./dist . | tar -x -C "$copies/present"
cd "$copies"
cp -a present generated
make --no-print-directory -C generated generate

if ! diff -ruN --no-dereference present generated; then
	echo "generated: the files above are stale; run make generate" >&2
	exit 1
fi

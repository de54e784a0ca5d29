#!/bin/sh
set -eu
rm -rf repository
git init -q repository
cd repository
for lines in 900 1000 1100; do
    split -l $lines ../words.txt
    git add .
    git -c user.name=bench -c user.email=bench@example.com commit -qm "$lines lines each"
done
git gc -q --aggressive
git log -p >/dev/null

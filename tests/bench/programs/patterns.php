<?php
declare(strict_types=1);

$lines = file('words.txt');
for ($round = 0; $round < 15; $round++) {
    foreach ($lines as $line) {
        preg_match_all('/\b(\w)\w*\1\b/', $line);
        preg_replace_callback('/[aeiou]{2,}/', fn (array $match): string => strtoupper($match[0]), $line);
        preg_split('/\s+/', $line);
    }
}

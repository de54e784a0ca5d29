use strict;
use warnings;
use Pod::Man;

Pod::Man->new->parse_from_file($INC{'Pod/Man.pm'}, '/dev/null') for 1 .. 60;

/* Percent-encoding, as in the lists of key=value pairs that OpenTelemetry's variables hold. */
#pragma once

/* Trims white space, and decodes each %XX, in place. Returns NULL for a stray percent sign, or for %00. */
const char *percent_decode(char *text);

/* What every tool sees to before it opens anything. */
#pragma once

/* Gives each closed standard descriptor a stand-in. Or what we open next would get our messages. */
void reserve_standard_descriptors(void);

/*
 * Makes a closed pipe and the limit on a file's size into errors of a write, and lets us hold as many files
 * as we may ask to. A child would inherit these, so a command is forked first.
 */
void adjust_process_settings(void);

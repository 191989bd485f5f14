#!/usr/bin/perl
# usage: gcov-for-gcc12.pl <IN.gcov >OUT.gcov
# create_gcov 0.19 gives the lengths of names in words. GCC 12 reads them as bytes.
use strict;
use warnings;

binmode $_ for *STDIN, *STDOUT;
my $gcov = do { local $/; <STDIN> };
# The header has three words, and the table of names starts with its tag, its size and its count.
my ($count, $at) = (unpack('x20 V', $gcov), 24);
for (1 .. $count) {
    my $bytes = 4 * unpack('V', substr($gcov, $at, 4));
    substr($gcov, $at, 4) = pack('V', $bytes);
    $at += 4 + $bytes;
}
print $gcov;

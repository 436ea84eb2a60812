"""Learning which files a command uses. Every tracer gives the same record.

accesses    that record
listening   runs a build tool under the listener, which changes nothing that its commands see
listener/   that program, in C
spool       the file in which it leaves each command's accesses
views       the accesses of a command that ran in a view
audit       sorts those by what a spawn declares, for --audit and --discover
"""

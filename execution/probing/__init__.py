"""What works on this host: the `prober` tries backends and stagers, and `remedies` mend a host."""

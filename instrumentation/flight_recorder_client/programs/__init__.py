"""Records a program in any language as one run, by watching it from outside."""

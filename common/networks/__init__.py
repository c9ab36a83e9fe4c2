"""Network parts that several papers use."""

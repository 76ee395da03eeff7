"""Lists of events, with the extended likelihood of their spectra."""

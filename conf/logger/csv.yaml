# Only Lightning's CSVLogger, which every run has.
{}

"""HistFactory models in XML and ROOT files, which pyhf turns into workspaces."""

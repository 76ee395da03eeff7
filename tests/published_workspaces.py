"""The pyhf workspaces in the data folder that run as they are."""

WORKSPACES = [
    "atlas_3l_erjr_300_100",
    "atlas_compressed_ewkino",
    "atlas_displaced_leptons",
    "atlas_sbottom_regionA",
    "atlas_ttbar_ljets",
    "histfactory_example",
    "stanhf_all_modifiers",
]

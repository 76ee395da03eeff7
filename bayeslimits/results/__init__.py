"""What a fit returns: the likelihood curve, its posteriors and their draws. Nothing here runs an engine."""

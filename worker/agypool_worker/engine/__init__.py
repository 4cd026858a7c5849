"""The engines, which run conversations. Both report in the event format of agy, so one judge serves both."""

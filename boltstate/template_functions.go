package boltstate

import (
	"strings"
	"sync"
)

// TemplateNeeds is a set of the things that a template's output depends on, besides its text and its task's environment.
type TemplateNeeds uint8

// The members of the set.
const (
	AsksNomad TemplateNeeds = 1 << iota
	AsksVault
	AsksConsul
	ReadsFile
	RunsProgram
	// Varies is for output that differs at each start of the agent, such as the time or a new key.
	Varies
)

// FunctionNeeds returns what a template function needs. known is false if no release of Nomad up to 2.0.5 has it.
func FunctionNeeds(name string) (needs TemplateNeeds, known bool) {
	needs, known = functions()[name]
	return needs, known
}

// functions are those of Go's text/template, of consul-template up to 0.42.1, and of Sprig up to 3.3.0.
var functions = sync.OnceValue(func() map[string]TemplateNeeds {
	all := map[string]TemplateNeeds{}
	add := func(needs TemplateNeeds, prefix, names string) {
		for name := range strings.FieldsSeq(names) {
			all[prefix+name] = needs
		}
	}
	add(AsksNomad, "", `nomadService nomadServices nomadVar nomadVarExists nomadVarList nomadVarListSafe`)
	add(AsksVault, "", `pkiCert secret secrets`)
	add(AsksConsul, "", `caRoots connect datacenters exportedServices importedServices key keyExists keyOrDefault ls node nodes
		partitions peerings safeLs safeTree service services tree`)
	// Consul keeps a leaf certificate for each token, and a rescued task gets a new token.
	add(AsksConsul|Varies, "", `caLeaf`)
	add(ReadsFile, "", `file`)
	add(RunsProgram, "", `plugin`)
	add(Varies, "", `timestamp`)
	add(Varies, "sprig_", `ago bcrypt encryptAES genCA genCAWithKey genPrivateKey genSelfSignedCert genSelfSignedCertWithKey
		genSignedCert genSignedCertWithKey getHostByName htpasswd now randAlpha randAlphaNum randAscii randBytes randInt
		randNumeric shuffle uuidv4`)

	add(0, "", `and call eq ge gt html index js le len lt ne not or print printf println slice urlquery`)
	add(0, "", `add base64Decode base64Encode base64URLDecode base64URLEncode byKey byMeta byPort byTag contains containsAll
		containsAny containsNone containsNotAll divide env envOrDefault executeTemplate explode explodeMap hmacSHA256Hex in
		indent join loop maximum md5sum mergeMap mergeMapWithOverride minimum modulo multiply mustEnv parseBool parseFloat
		parseInt parseJSON parseUint parseYAML regexMatch regexReplaceAll replaceAll scratch sha256Hex sockaddr spew_dump
		spew_printf spew_sdump spew_sprintf split splitToMap subtract toJSON toJSONPretty toLower toTOML toTitle
		toUnescapedJSON toUnescapedJSONPretty toUpper toYAML trim trimPrefix trimSpace trimSuffix writeToFile`)
	add(0, "sprig_", `abbrev abbrevboth add add1 add1f addf adler32sum all any append atoi b32dec b32enc b64dec b64enc base biggest
		buildCustomCert camelcase cat ceil chunk clean coalesce compact concat contains date dateInZone dateModify
		date_in_zone date_modify decryptAES deepCopy deepEqual default derivePassword dict dig dir div divf duration
		durationRound empty env expandenv ext fail first float64 floor fromJson get gt gte has hasKey hasPrefix
		hasSuffix hello htmlDate htmlDateInZone indent initial initials int int64 isAbs join kebabcase keys kindIs
		kindOf last list lower lt lte max maxf merge mergeOverwrite min minf mod mul mulf mustAppend mustChunk
		mustCompact mustDateModify mustDeepCopy mustFirst mustFromJson mustHas mustInitial mustLast mustMerge
		mustMergeOverwrite mustPrepend mustPush mustRegexFind mustRegexFindAll mustRegexMatch mustRegexReplaceAll
		mustRegexReplaceAllLiteral mustRegexSplit mustRest mustReverse mustSlice mustToDate mustToJson mustToPrettyJson
		mustToRawJson mustUniq mustWithout must_date_modify nindent nospace omit osBase osClean osDir osExt osIsAbs pick
		pluck plural prepend push quote regexFind regexFindAll regexMatch regexQuoteMeta regexReplaceAll
		regexReplaceAllLiteral regexSplit repeat replace rest reverse round semver semverCompare seq set sha1sum
		sha256sum sha512sum slice snakecase sortAlpha split splitList splitn squote sub subf substr swapcase ternary
		title toDate toDecimal toJson toPrettyJson toRawJson toString toStrings trim trimAll trimPrefix trimSuffix
		trimall trunc tuple typeIs typeIsLike typeOf uniq unixEpoch unset until untilStep untitle upper urlJoin urlParse
		values without wrap wrapWith`)
	return all
})
